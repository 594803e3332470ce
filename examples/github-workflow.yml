# A job for .github/workflows/, in a checkout of Lockstep, on a runner that has a GPU and nvcc.
name: lockstep
on: [push, pull_request]

jobs:
  check:
    runs-on: [self-hosted, linux]
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      # --require makes a runner without a GPU exit with 3, and not pass on the host.
      - run: launch/run --require cuda,mps,oracle --out run --junit lockstep.xml
      - if: always()
        run: cat run/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: lockstep
          path: |
            run
            lockstep.xml
