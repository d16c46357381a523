"""The error of every elementwise op and of its derived gradient, in units in the last place."""
