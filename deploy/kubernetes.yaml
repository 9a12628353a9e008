# One central proxy, in reverse mode. See docs/staging.md. Change the role, image, region and tables.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chaosdyn
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/chaosdyn
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: chaosdyn
data:
  # No rules: the proxy starts calm, and comes back calm from a restart.
  policy.yaml: |
    expires: 1h
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chaosdyn
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chaosdyn
spec:
  # Held writes and spent capacity are in one process's memory, so there must never be two.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: chaosdyn}
  template:
    metadata:
      labels: {app: chaosdyn}
    spec:
      serviceAccountName: chaosdyn
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: chaosdyn
          image: registry.example.com/chaosdyn:0.1.0
          env:
            - {name: CHAOSDYN_UPSTREAM, value: aws}
            - {name: CHAOSDYN_REGION, value: us-east-1}
            - {name: CHAOSDYN_TABLE, value: Orders}
            - {name: CHAOSDYN_POLICY, value: /etc/chaosdyn/policy.yaml}
            - {name: CHAOSDYN_JOURNAL, value: /var/lib/chaosdyn/journal}
          envFrom:
            - secretRef: {name: chaosdyn} # CHAOSDYN_TOKEN and CHAOSDYN_ADMIN_TOKEN
          ports:
            - {name: data, containerPort: 8000}
            - {name: admin, containerPort: 9464}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/chaosdyn}
            - {name: state, mountPath: /var/lib/chaosdyn}
      volumes:
        - name: policy
          configMap: {name: chaosdyn}
        - name: state
          persistentVolumeClaim: {claimName: chaosdyn}
---
apiVersion: v1
kind: Service
metadata:
  name: chaosdyn
spec:
  selector: {app: chaosdyn}
  ports:
    - {name: data, port: 8000}
---
# Only pods that opt in reach the data port. The admin port is left to `kubectl port-forward`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: chaosdyn
spec:
  podSelector:
    matchLabels: {app: chaosdyn}
  ingress:
    - from:
        - podSelector:
            matchLabels: {chaosdyn: client}
      ports:
        - {port: 8000}
