"""Agents that work together under a lead."""
