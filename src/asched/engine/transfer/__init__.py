"""Whole stores: copying one to another, and backing one up."""
