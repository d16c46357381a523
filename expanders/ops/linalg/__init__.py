"""Matrix products and convolution."""
