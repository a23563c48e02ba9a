"""DDP itself, to be read beside the paper: prompts.py, scorer.py, loss.py and pcd.py.

C counts classes, B images, N an image's tokens and L a prompt's vectors. W is a tower's width, and E that of its
output. An axis of size 2 has the positive prompt first. `ddp.methods.prompts` trains them, and has the ablations.
"""
