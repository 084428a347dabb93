app: support.yml
tests:
  - description: A comparison has the facts of both kettles
    reply: Here you are.
    turns:
      - query: Tell me about the Alder.
      - query: Tell me about the Birch.
      - query: Which of the two is lighter?
        assert:
          - {type: prompt-contains, value: 900 g}
          - {type: prompt-contains, value: "1,400 g"}
          - {type: max-prompt-tokens, value: 600}
