"""Boxes, masks and keypoints as files write them, brought into pixels."""
