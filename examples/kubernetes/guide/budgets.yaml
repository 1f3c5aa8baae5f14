apiVersion: allot-sched.github.io/v1
kind: Budget
metadata: {name: language}
spec: {share: 60, namespaces: [default]}
---
apiVersion: allot-sched.github.io/v1
kind: Budget
metadata: {name: vision}
spec: {share: 40, namespaces: [vision]}
