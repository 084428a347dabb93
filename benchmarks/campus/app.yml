kind: app
version: 0.3.0
app:
  name: campus
  mode: advanced-chat
workflow:
  graph:
    nodes:
    - id: start
      data:
        title: Start
        type: start
        variables: []
    - id: find
      data:
        title: Find
        type: knowledge-retrieval
        dataset_ids:
        - campus
        query_variable_selector:
        - sys
        - query
        retrieval_mode: multiple
        multiple_retrieval_config:
          top_k: 5
          reranking_enable: false
    - id: llm
      data:
        title: Reply
        type: llm
        model:
          provider: langgenius/openai/openai
          name: gpt-4o-mini
          mode: chat
          completion_params: {}
        prompt_template:
        - role: system
          text: 'You answer students'' questions for Westmere College (西湄学院), in their
            language, from the handbook extracts below. Mention any condition or deadline.
            If unsure, refer them to the student office.


            {{#context#}}'
        context:
          enabled: true
          variable_selector:
          - find
          - result
        memory:
          window:
            enabled: false
            size: 50
          query_prompt_template: '{{#sys.query#}}'
        vision:
          enabled: false
    - id: answer
      data:
        title: Answer
        type: answer
        answer: '{{#llm.text#}}'
    edges:
    - id: start-find
      source: start
      target: find
      sourceHandle: source
    - id: find-llm
      source: find
      target: llm
      sourceHandle: source
    - id: llm-answer
      source: llm
      target: answer
      sourceHandle: source
  features: {}
