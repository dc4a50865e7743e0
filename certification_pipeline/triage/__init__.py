"""Says what kind of problem a failure is, and proposes a patch or names who to ask.

Nothing here can reach a verdict, the label or the user's files.
"""
