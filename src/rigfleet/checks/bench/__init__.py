"""How fast is a live service, and which layout is faster?"""
