# yaml-language-server: $schema=template.schema.json
description: |
  Change one key of a YAML, JSON or TOML file, then commit and tag the change.

  KEY is a path such as admin.visible or routes[0].url. Outside a git checkout, the file is only changed.
params:
  file: file
  key: string
  value: any
  tag: {type: boolean, default: true}
allowedTools: [file.read, file.write, git.commit, git.tag]
retryPolicy:
  wrongTool: {action: block}
steps:
  - id: query-current
    tool: file.read
    with: {file: "{{ params.file }}", key: "{{ params.key }}"}
  - id: preview-diff
    diff: {new: "{{ params.value }}"}
  - id: confirm
    confirm: {}
  - id: modify
    tool: file.write
  - id: sync
    tool: git.commit
    with:
      message: "chore: {{ run.reverts and 'revert' or 'change' }} {{ params.key }} (nodbot run {{ run.id }})"
  - id: tag
    if: params.tag and steps.sync.commit
    tool: git.tag
    with: {name: "change/{{ run.id }}", commit: "{{ steps.sync.commit }}"}
