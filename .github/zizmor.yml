# GitHub's own actions are named by tag. Any other would need a commit hash.
rules:
  unpinned-uses:
    config:
      policies:
        actions/*: ref-pin
