kind: app
version: 0.3.0
app:
  name: bank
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
        - bank
        query_variable_selector:
        - sys
        - query
        retrieval_mode: multiple
        multiple_retrieval_config:
          top_k: 8
          reranking_enable: false
    - id: account
      data:
        title: Account
        type: http-request
        method: get
        url: http://ORDER_SERVICE/accounts?user={{#sys.user_id#}}
        authorization:
          type: no-auth
        headers: ''
        params: ''
        body:
          type: none
          data: []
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
          text: 'You are Fin, the assistant of Meridian Bank (明川银行). Answer in the
            customer''s language, using only the reference material and the account
            data below. State every fee, limit and exclusion that applies. Never give
            investment advice, never ask for a PIN or a one-time code, and never promise
            an approval. If the material does not cover the question, say so and offer
            a call from a branch. Keep answers under 100 words, and use a table for
            comparisons.


            {{#context#}}


            Account data:

            {{#account.body#}}'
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
    - id: find-account
      source: find
      target: account
      sourceHandle: source
    - id: account-llm
      source: account
      target: llm
      sourceHandle: source
    - id: llm-answer
      source: llm
      target: answer
      sourceHandle: source
  features: {}
