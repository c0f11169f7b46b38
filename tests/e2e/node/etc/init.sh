# The first process of the first node, which has the control plane. Each argument is IMAGE=ARCHIVE.
source etc/common.sh
# The other nodes are routed through this one. One that is dead answers nothing, not even with an error.
ip route add blackhole 10.88.0.0/16

# This etcd is too old to be asked for progress, and without any the API server fails some watches of quiet kinds.
start etcd --data-dir /run/etcd --experimental-watch-progress-notify-interval 1s
kubeadm init phase certs all --config etc/kubeadm.yaml
kubeadm init phase kubeconfig super-admin --config etc/kubeadm.yaml --kubeconfig-dir "$here"
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $address \
  --service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC --client-ca-file pki/ca.crt \
  --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
  --service-account-issuer https://kubernetes.default.svc --service-account-key-file pki/sa.pub \
  --service-account-signing-key-file pki/sa.key --kubelet-preferred-address-types InternalIP \
  --kubelet-client-certificate pki/apiserver-kubelet-client.crt --kubelet-client-key pki/apiserver-kubelet-client.key

load_images "$@"

await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
  --node-monitor-grace-period "${DEAD_AFTER_SECONDS}s" \
  --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key --flex-volume-plugin-dir /var/lib/flex
start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
start_kubelet_and_proxy
start coredns -conf etc/Corefile

# There is no provisioner, so claims bind to these.
for number in {0..7}; do
  install -d -m 777 /var/lib/volumes/$number
  sed "s/@VOLUME@/$number/" etc/volume.yaml
done | kubectl create -f -
await kubectl wait node/node --for condition=Ready
await kubectl get serviceaccount default
touch up
read -r
