"""`rayop usage`: who held what for how long, and how much of that did any work."""
