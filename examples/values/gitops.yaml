# For Argo CD, Flux, and any tool that applies the output of `helm template`. docs/install.md has the steps.
#
# With these values, deleting the release runs no Job. So no such deletion can hang on that Job, and one that is meant to
# keep the resources keeps Holdfast working. To uninstall, run `holdfast cleanup` yourself first.
cleanup:
  enabled: false
