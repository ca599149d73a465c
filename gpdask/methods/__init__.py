"""Prediction methods, one to a file, and the engines that they share."""
