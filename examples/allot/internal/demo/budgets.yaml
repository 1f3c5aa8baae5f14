groups:
  language:
    share: 50
    groups:
      pretrain: {share: 3}
      adapt: {share: 1}
  vision:
    share: 30
    groups:
      video: {share: 2}
      detect: {share: 1}
  robotics: {share: 15}
  default: {share: 5}
# Minutes here stand for the hours of a real cluster.
policy:
  window: 1h
  step: 10s
  reserve_after: 1m
  starve_after: 2m
  locality_wait: 1m
  checkpoint_wait: 20s
  express_runtime: 10s
