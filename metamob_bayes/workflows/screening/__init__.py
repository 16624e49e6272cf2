"""From many candidate moderators to a tree, and how far that tree can be trusted."""
