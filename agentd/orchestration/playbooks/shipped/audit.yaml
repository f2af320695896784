description: Map the code, search it through three lenses, and report the defects that survive a second look.
goal: Audit the code for defects
inputs:
  scope:
    description: The folder or file to audit.
    default: .
waves:
  - name: map
    tasks:
      - id: map
        agent: explore
        read: ["{{scope}}"]
        prompt: >-
          Divide the code that the goal concerns into subsystems. For each, give its paths and say where untrusted
          input, stored data or concurrency comes in. Leave out generated and vendored code.
        output:
          type: object
          required: [subsystems]
          properties:
            subsystems:
              type: array
              items:
                type: object
                required: [name, paths]
                properties:
                  name: {type: string}
                  paths: {type: array, minItems: 1, items: {type: string}}
                  exposure: {type: string}
    exit:
      - {count: map.subsystems, min: 1}

  - name: search
    tasks:
      - &lens
        id: security
        agent: reviewer
        read: ["{{scope}}"]
        readAll: true
        consumes: [map]
        prompt: >-
          Search the subsystems for security holes: injection, missing authorisation, unsafe paths, unsafe
          deserialisation and leaked secrets. Begin with the most exposed. List the files that you read, and what you
          did not get to.
        output:
          type: object
          required: [suspects, read, unread]
          properties:
            suspects:
              type: array
              items:
                type: object
                required: [path, line, claim]
                properties:
                  path: {type: string}
                  line: {type: integer}
                  claim: {type: string, description: The input or state that triggers it and what then goes wrong.}
            read: {type: array, items: {type: string}}
            unread: {type: array, items: {type: string}}
      - <<: *lens
        id: correctness
        prompt: >-
          Search the subsystems for wrong results: faulty conditions and bounds, broken contracts between callers and
          callees, and mishandled empty or odd input. List the files that you read, and what you did not get to.
      - <<: *lens
        id: reliability
        prompt: >-
          Search the subsystems for ways to lose data or hang: races, swallowed errors, leaked resources, half-done
          writes and unbounded growth. List the files that you read, and what you did not get to.
    exit:
      - {count: security.read, min: 1}
      - {count: correctness.read, min: 1}
      - {count: reliability.read, min: 1}

  - name: verify
    tasks:
      - id: verify
        agent: verifier
        consumes: [security, correctness, reliability]
        findings: true
        prompt: >-
          Read each list of suspects in full, and try to refute every one against the code. Report those that survive
          as findings, each once, with the faulty lines quoted exactly. Put the others under `refuted` or `undecided`,
          with your reason. Say in your summary what the searchers left unread.
        output:
          type: object
          required: [refuted, undecided]
          properties:
            refuted: {type: array, items: {type: string}}
            undecided: {type: array, items: {type: string}}
