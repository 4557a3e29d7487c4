"""The rules that turn scores into children, and the growth of a tree by them."""
