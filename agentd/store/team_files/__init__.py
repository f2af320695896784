"""A team as its files have it: the roster, the tasks and the inboxes. Other processes may use them too."""
