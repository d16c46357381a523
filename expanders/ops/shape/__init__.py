"""Ops that move, repeat or fill elements without computing."""
