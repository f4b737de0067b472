"""Analyses that both back ends use. They read the IR and never change it."""
