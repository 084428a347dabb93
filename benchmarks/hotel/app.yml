kind: app
version: 0.3.0
app:
  name: hotel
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
        - hotel
        query_variable_selector:
        - sys
        - query
        retrieval_mode: multiple
        multiple_retrieval_config:
          top_k: 6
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
          text: 'You are the concierge of Larkspur Bay Resort (落雁湾度假村). Reply in the
            guest''s language, from the material below only. Always mention conditions
            and exceptions. If the material does not say, offer to connect the front
            desk. Be warm and brief.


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
