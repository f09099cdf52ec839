"""Losses with corners, where Newton's steps have too little curvature to go by."""
