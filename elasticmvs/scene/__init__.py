"""Cameras and views, their readers, and the choice of source views."""
