"""Event loops on top of the core: over a trace, and over an imagined future."""
