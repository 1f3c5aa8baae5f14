# Shares are weights among siblings. Jobs are charged to groups with no children.
groups:
  default: {share: 1}
  # vision:
  #   share: 3
  #   groups:
  #     video: {share: 2}
  #     detect: {share: 1, cap: 64}
