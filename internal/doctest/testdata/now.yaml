groups:
  language: 3
  vision: 1
