"""The problems on which the shipped model for groups is trained and measured."""
