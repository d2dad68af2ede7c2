name: jitlap
description: Installs jitlap. With `args`, it also runs it, uploads the run folder, and can post the answer.
branding:
  icon: activity
  color: blue

inputs:
  args:
    description: What follows `jitlap` on a shell's line, without --json, such as `ab suite.yaml --explain`.
    default: ""
  extras:
    description: The extras to install, as a comma list.
    default: default
  packages:
    description: More for pip to install, with spaces between.
    default: ""
  torch:
    description: With `cpu`, PyTorch's CPU build is installed, without the gigabytes of CUDA libraries.
    default: ""
  cache:
    description: Any text. With one, packages and bundles are cached under it, and renewed each week.
    default: ""
  requirement:
    description: Where pip gets jitlap, such as `@ git+URL`. By default, this action's own copy.
    default: ""
  python-version:
    description: The Python to set up. If it is empty, the runner's own python3 is used.
    default: "3.12"
  artifact:
    description: The name under which the run folder is uploaded. Each job of a matrix needs its own.
    default: jitlap-runs
  token:
    description: With a token, the answer is posted as a comment and a commit status.
    default: ""
  publish-args:
    description: More for `jitlap publish github`, such as `--strict`. Each job of a matrix needs a `--name` of its own.
    default: ""

outputs:
  cpu:
    description: A checksum of the CPU's name, for the keys of caches that hold generated kernels.
    value: ${{ steps.install.outputs.cpu }}

runs:
  using: composite
  steps:
    - if: inputs.python-version != ''
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
    - id: places
      if: inputs.cache != ''
      shell: bash
      env:
        INSTALLS: ${{ inputs.python-version }} ${{ inputs.extras }} ${{ inputs.packages }} ${{ inputs.torch }} ${{ inputs.requirement }}
      run: |
        echo "key=$(cksum <<< "$INSTALLS" | cut -d ' ' -f 1)-$(date +%G-%V)" >> "$GITHUB_OUTPUT"
        {
          echo "PIP_CACHE_DIR=$RUNNER_TEMP/jitlap-packages/pip"
          echo "UV_CACHE_DIR=$RUNNER_TEMP/jitlap-packages/uv"
          echo "JITLAP_CACHE=${JITLAP_CACHE:-$RUNNER_TEMP/jitlap-cache}"
        } >> "$GITHUB_ENV"
    - if: inputs.cache != ''
      uses: actions/cache@v5
      with:
        path: |
          ${{ runner.temp }}/jitlap-packages
          ${{ runner.temp }}/jitlap-cache/bundles
        key: jitlap-${{ runner.os }}-${{ runner.arch }}-${{ steps.places.outputs.key }}-${{ inputs.cache }}
        restore-keys: jitlap-${{ runner.os }}-${{ runner.arch }}-${{ steps.places.outputs.key }}-
    - id: install
      name: Install jitlap
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        PACKAGES: ${{ inputs.packages }}
        TORCH: ${{ inputs.torch }}
        REQUIREMENT: ${{ inputs.requirement }}
      run: |
        home="$RUNNER_TEMP/jitlap"
        python3 -m venv "$home"
        if [ "$TORCH" = cpu ]; then
          "$home/bin/pip" install --quiet uv
          "$home/bin/uv" pip install --quiet --python "$home" --compile-bytecode --torch-backend cpu torch ||
            echo "::warning::PyTorch's CPU build could not be had, so pip installs the usual one"
        fi
        read -r -a more <<< "$PACKAGES"
        if [ -n "$REQUIREMENT" ]; then
          "$home/bin/pip" install --quiet "jitlap${EXTRAS:+[$EXTRAS]} $REQUIREMENT" "${more[@]}"
        else
          "$home/bin/pip" install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}" "${more[@]}"
        fi
        echo "$home/bin" >> "$GITHUB_PATH"
        cpu=$(grep -m 1 'model name' /proc/cpuinfo 2>/dev/null || sysctl -n machdep.cpu.brand_string 2>/dev/null || uname -m)
        echo "cpu=$(cksum <<< "$cpu" | cut -d ' ' -f 1)" >> "$GITHUB_OUTPUT"
    - if: inputs.args != ''
      name: Run jitlap
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
      run: |
        rm -f "$RUNNER_TEMP/jitlap.json"
        eval "exec jitlap ${ARGS//$'\n'/ } --json \"\$RUNNER_TEMP/jitlap.json\""
    - if: always() && inputs.args != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: .jitlap/runs
        include-hidden-files: true
        overwrite: true
    - if: ${{ !cancelled() && inputs.args != '' && inputs.token != '' }}
      name: Post the answer
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        ARGS: ${{ inputs.publish-args }}
      run: eval "exec jitlap publish github \"\$RUNNER_TEMP/jitlap.json\" ${ARGS//$'\n'/ }"
