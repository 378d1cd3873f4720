"""Compiled kernels, installed as `shunter._kernels`. Private."""
