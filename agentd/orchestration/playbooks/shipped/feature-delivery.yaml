description: Agree on requirements, design and threats, build the feature, and review it against what was agreed.
waves:
  - name: agree
    tasks:
      - id: requirements
        agent: plan
        prompt: >-
          Write the requirements for this feature, each with a way to tell that it is met: {{goal}}
        output:
          type: object
          required: [requirements]
          properties:
            requirements:
              type: array
              items:
                type: object
                required: [text, acceptance]
                properties: {text: {type: string}, acceptance: {type: string}}
            outOfScope: {type: array, items: {type: string}}
      - id: design
        agent: plan
        prompt: >-
          Write the design record: the smallest design that fits the way the code works, the steps with their files,
          and the alternatives that you turned down.
        output:
          type: object
          required: [decision, steps]
          properties:
            decision: {type: string}
            steps: {type: array, items: {type: string}}
            alternatives: {type: array, items: {type: string}}
      - id: threats
        agent: plan
        prompt: >-
          Write the threat model: how the feature could be misused, or lose or expose data, and what must prevent each.
          The list may be empty.
        output:
          type: object
          required: [threats]
          properties:
            threats:
              type: array
              items:
                type: object
                required: [threat, mitigation]
                properties: {threat: {type: string}, mitigation: {type: string}}
    exit:
      - {count: requirements.requirements, min: 1}
      - {count: design.steps, min: 1}

  - name: build
    tasks:
      - id: build
        consumes: [requirements, design, threats]
        prompt: >-
          Read the three artifacts in full, and build the feature with its tests. Where they conflict, the requirements
          win; list each such choice under `deviations`.
        output:
          type: object
          required: [changed]
          properties:
            changed: {type: array, items: {type: string}, description: The paths of the files.}
            deviations: {type: array, items: {type: string}}
    exit:
      - changes: true
      - checks: true
        # A feature may change what the tests expect. The review judges that on the diff.
        mayChange: [tests/, test/, spec/, __tests__/, "test_*", "*_test.*", "*.test.*", "*.spec.*"]

  - name: review
    tasks:
      - id: review
        agent: reviewer
        consumes: [requirements, design, threats, build]
        prompt: >-
          Read the artifacts in full and judge the diff, taking nothing that the builder says on trust. Give a verdict
          on every requirement and every mitigation. Add an unmet one for each defect that must not ship, and for each
          test that was deleted or weakened although no requirement calls for that.
          If you are sent back, the code has been changed since, so read it again.
        output:
          type: object
          required: [verdicts]
          properties:
            verdicts:
              type: array
              items:
                type: object
                required: [point, met, evidence]
                properties: {point: {type: string}, met: {type: boolean}, evidence: {type: string}}
    exit:
      - {count: review.verdicts, min: 1}
      - {count: review.verdicts, where: {met: false}, max: 0, sendBack: [build]}
