"""Does a live service answer rightly: at all, at length, and for long?"""
