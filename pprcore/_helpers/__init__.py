"""Checks, files, threads and sparse rows, which the other folders share."""
