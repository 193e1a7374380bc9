"""The forms that a program takes on its way to native code."""
