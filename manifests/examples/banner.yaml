# A Helm chart that makes one ConfigMap from its value `text`. Edit the value, and the release is upgraded.
# The archive is inline so that the example needs no network. A chart in a repository takes
# `repo`, `chart` and `version` in place of `chartContent`.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: banner
  namespace: hello
spec:
  valuesContent: |
    text: Hello from a chart
  chartContent: H4sIAAAAAAACA+3Wv26DMBAGcGY/xT0B2AVSiTVLl2bIkP3SXFtUYygY1CrNu5c/iiqxZEkYmu+3GJ1vw9/Ze3ZO6mj9zrUPv7mwwfXp3ipJxrU3X7VO47/voW6MfkwD0sEC2sZzTRTcKa7yndRNXrqMugfluJCM9uOhUN15Q4cm1CqA/2f61VHHtpXmRgPgYv5NMs9/HGvkfwlevnxGT2JtiYDfb/69FJVlL030UrrX/K3g6nrD4FL+Tbqa5T/pi8j/4ve/UR+5O2S0Hs/AM1eqEM8H9pwpoultcDxSuBUr3Ei46St0OqlzxzRMho7ddJ8MBfqhz7b0YyPyBgAAAAAAAAAAAAAAAABwK784hbJgACgAAA==
