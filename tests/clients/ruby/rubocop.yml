AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false

# A test reads best as one piece.
Metrics/AbcSize:
  Max: 25
Metrics/MethodLength:
  Max: 12
