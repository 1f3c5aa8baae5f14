groups:
  language: 1
  vision: 1
