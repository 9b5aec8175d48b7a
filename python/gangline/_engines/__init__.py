"""The engines that are written in Python. src/engine/bridge.c is their other end."""
