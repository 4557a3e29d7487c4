"""What multilevel labelling works on: graphs with costs, their levels, and two-way choices."""
