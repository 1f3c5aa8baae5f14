apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgets.allot-sched.github.io
spec:
  group: allot-sched.github.io
  scope: Cluster
  names: {kind: Budget, plural: budgets, singular: budget}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Share%, type: number, jsonPath: .status.sharePercent}
        - {name: GPU-hours, type: number, jsonPath: .status.usageGPUHours}
        - {name: Used%, type: number, jsonPath: .status.usedPercent}
        - {name: Standing, type: string, jsonPath: .status.standing}
        - {name: Running, type: integer, jsonPath: .status.runningGPUs}
        - {name: Waiting, type: integer, jsonPath: .status.waitingGPUs}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: One group's claim on the pool's GPU time.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: pods name a budget in a label, so its name has at most 63 characters
          properties:
            spec:
              type: object
              required: [share]
              properties:
                parent:
                  description: The name of the budget that this one is part of.
                  type: string
                  maxLength: 63
                share:
                  description: A weight among the budgets with the same parent.
                  type: number
                  minimum: 0
                cap:
                  description: The most GPUs that this budget and those below it hold at once. Zero is no limit.
                  type: integer
                  format: int64
                  minimum: 0
                namespaces:
                  description: The namespaces that may charge this budget and those below it. "*" is all.
                  type: array
                  items: {type: string}
                changes:
                  description: Shares that take over at set times.
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    required: [at, share]
                    properties:
                      # The format alone admits times that the controller cannot read.
                      at: {type: string, format: date-time, pattern: '^[-0-9]{10}T[:0-9]{8}(\.[0-9]+)?(Z|[+-][01][0-9]:[0-5][0-9])$'}
                      share: {type: number, minimum: 0}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                path: {type: string, description: The names from the top of the tree down to this budget.}
                sharePercent: {type: number, description: Its part of the pool now.}
                usageGPUHours: {type: number, description: "What it was charged in the window, with protected time still to come."}
                budgetGPUHours: {type: number, description: What its share comes to over the window.}
                usedPercent: {type: number, description: The figure by which budgets are ranked.}
                standing: {type: string, description: "Within, Over or Invalid."}
                runningGPUs: {type: integer, format: int64}
                waitingGPUs: {type: integer, format: int64}
                unbudgetedGPUs: {type: integer, format: int64}
                message: {type: string, description: Why the budget is not in force as written.}
