"""What runs on a rig, as root: Python 3.9, the standard library, JSON in and out.

It is copied to hosts as the package `onhost`, so its imports are relative.
"""
