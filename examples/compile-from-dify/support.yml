kind: app
version: 0.3.0
app:
  name: Support with a compiled context
  mode: advanced-chat
  description: Stays on Dify, and has chatloom choose and keep its evidence.
  icon: 🧵
  icon_background: '#FFEAD5'
workflow:
  features: {}
  environment_variables:
  - {id: 0b6f5f0e-51c1-4f0c-9a43-3d1f0c6a7e01, name: CHATLOOM_URL, value_type: string, value: 'http://chatloom:8000'}
  - {id: 0b6f5f0e-51c1-4f0c-9a43-3d1f0c6a7e02, name: CHATLOOM_KEY, value_type: secret, value: ''}
  conversation_variables:
  - {id: 0b6f5f0e-51c1-4f0c-9a43-3d1f0c6a7e03, name: last_answer, value_type: string, value: ''}
  graph:
    nodes:
    - id: start
      type: custom
      position: {x: 0, y: 0}
      data: {title: Start, type: start, variables: []}
    - id: retrieval
      type: custom
      position: {x: 300, y: 0}
      data:
        title: Retrieve
        type: knowledge-retrieval
        dataset_ids: []
        query_variable_selector: [sys, query]
        retrieval_mode: multiple
        multiple_retrieval_config: {top_k: 4, reranking_enable: false}
    - id: request
      type: custom
      position: {x: 600, y: 0}
      data:
        title: Write the request
        desc: Code writes the JSON, so that a quote or a line break in a query cannot break it.
        type: code
        code_language: python3
        variables:
        - {variable: conversation_id, value_selector: [sys, conversation_id]}
        - {variable: user, value_selector: [sys, user_id]}
        - {variable: query, value_selector: [sys, query]}
        - {variable: passages, value_selector: [retrieval, result]}
        - {variable: previous_answer, value_selector: [conversation, last_answer]}
        code: |
          import json


          def main(**turn):
              return {"body": json.dumps({**turn, "budget": 600})}
        outputs:
          body: {type: string, children: null}
    - id: compile
      type: custom
      position: {x: 900, y: 0}
      data:
        title: Compile
        type: http-request
        method: post
        url: '{{#env.CHATLOOM_URL#}}/v1/context/compile'
        authorization:
          type: api-key
          config: {type: bearer, api_key: '{{#env.CHATLOOM_KEY#}}'}
        headers: 'Content-Type:application/json'
        params: ''
        body:
          type: raw-text
          data:
          - {key: '', type: text, value: '{{#request.body#}}'}
        variables: []
    - id: reply
      type: custom
      position: {x: 1200, y: 0}
      data:
        title: Read the reply
        type: code
        code_language: python3
        variables:
        - {variable: body, value_selector: [compile, body]}
        code: |
          import json


          def main(body):
              reply = json.loads(body)
              if "context" not in reply:
                  raise ValueError(reply["message"])
              return {"context": reply["context"]}
        outputs:
          context: {type: string, children: null}
    - id: llm
      type: custom
      position: {x: 1500, y: 0}
      data:
        title: Answer from the evidence
        type: llm
        model: {provider: langgenius/openai/openai, name: gpt-6-luna, mode: chat, completion_params: {}}
        prompt_template:
        - role: system
          text: |-
            Answer briefly, from these facts alone.

            {{#reply.context#}}
        memory:
          query_prompt_template: '{{#sys.query#}}'
          window: {enabled: true, size: 3}
        context: {enabled: false, variable_selector: []}
        vision: {enabled: false}
    - id: remember
      type: custom
      position: {x: 1800, y: 0}
      data:
        title: Keep the answer for the next call
        type: assigner
        version: '2'
        items:
        - variable_selector: [conversation, last_answer]
          operation: over-write
          input_type: variable
          value: [llm, text]
    - id: answer
      type: custom
      position: {x: 1800, y: 150}
      data: {title: Answer, type: answer, answer: '{{#llm.text#}}', variables: []}
    edges:
    - {id: e1, source: start, target: retrieval, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e2, source: retrieval, target: request, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e3, source: request, target: compile, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e4, source: compile, target: reply, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e5, source: reply, target: llm, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e6, source: llm, target: remember, sourceHandle: source, targetHandle: target, type: custom}
    - {id: e7, source: llm, target: answer, sourceHandle: source, targetHandle: target, type: custom}
