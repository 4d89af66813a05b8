"""PPRGAT: graph attention guided by personalized PageRank."""
