name: floorline
description: Gate a pull request on its evals, with a step summary, annotations and one comment.
branding:
  icon: bar-chart-2
  color: blue

inputs:
  suites:
    description: The suites to gate, apart by spaces or commas. By default, as `floorline gate`.
    default: ""
  config:
    description: The floorline.toml to use. By default the nearest.
    default: ""
  all-projects:
    description: Gate every project at or under the working directory, with one verdict and one comment.
    default: "false"
  base:
    description: The commit to compare the gate itself with. By default the pull request's base.
    default: ""
  args:
    description: More flags for `floorline gate`, such as `--tier integration --strict`.
    default: ""
  comment:
    description: Keep one pull-request comment up to date. It needs `pull-requests` write.
    default: "true"
  comment-key:
    description: Tells this use's comment from another's, as in a matrix.
    default: ""
  token:
    description: Fetches the base and posts the comment. The system under test does not inherit it.
    default: ${{ github.token }}
  python:
    description: The Python, 3.11 or later, that has the project's own dependencies.
    default: python
  extras:
    description: Extras of floorline to install, such as `openai,parquet`.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."

outputs:
  verdict:
    description: pass, regression, cannot_judge or measured.
    value: ${{ steps.gate.outputs.verdict }}
  exit-code:
    description: The exit code of `floorline gate`.
    value: ${{ steps.gate.outputs.exit-code }}
  reports:
    description: A folder with report.html, report.json, report.md and report.xml.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - name: Install floorline
      shell: bash
      env:
        FLOORLINE_PYTHON: ${{ inputs.python }}
        FLOORLINE_EXTRAS: ${{ inputs.extras }}
      run: |
        # An environment that uv made has no pip.
        "$FLOORLINE_PYTHON" -m pip --version > /dev/null 2>&1 || "$FLOORLINE_PYTHON" -m ensurepip > /dev/null
        "$FLOORLINE_PYTHON" -m pip install --quiet --disable-pip-version-check \
          "${GITHUB_ACTION_PATH}${FLOORLINE_EXTRAS:+[$FLOORLINE_EXTRAS]}"
    - name: Gate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        FLOORLINE_PYTHON: ${{ inputs.python }}
        FLOORLINE_INPUT_SUITES: ${{ inputs.suites }}
        FLOORLINE_INPUT_CONFIG: ${{ inputs.config }}
        FLOORLINE_INPUT_ALL_PROJECTS: ${{ inputs.all-projects }}
        FLOORLINE_INPUT_BASE: ${{ inputs.base }}
        FLOORLINE_INPUT_ARGS: ${{ inputs.args }}
        FLOORLINE_INPUT_COMMENT: ${{ inputs.comment }}
        FLOORLINE_INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        FLOORLINE_INPUT_TOKEN: ${{ inputs.token }}
      run: |
        "$FLOORLINE_PYTHON" -P -m floorline.cli.action
