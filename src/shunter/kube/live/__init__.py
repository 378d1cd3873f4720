"""Reading a live cluster. Nothing here sends anything but GET.

Internal: the commands' `--live` is the stable interface.
"""
