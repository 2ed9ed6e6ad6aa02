//! Faults that are injected from inside a node.

use serde_json::Value;

use crate::{Broker, eventually};

impl Broker {
    /// Cuts this node off from the others for `millis`, and returns without waiting for the end.
    pub fn start_partition(&self, millis: u64) {
        let partition = format!(
            "Nodes = rabbit_nodes:list_members() -- [node()],
            spawn(fun() ->
                [begin erlang:set_cookie(N, partitioned), erlang:disconnect_node(N) end || N <- Nodes],
                timer:sleep({millis}),
                [begin erlang:set_cookie(N, erlang:get_cookie()), net_adm:ping(N) end || N <- Nodes]
            end)."
        );
        self.ctl(&["eval", &partition]);
    }

    /// Returns once this node reaches every other again.
    pub fn wait_until_connected(&self) {
        let wait = "(fun Wait() ->
            case lists:all(fun(N) -> net_adm:ping(N) == pong end, rabbit_nodes:list_members()) of
                true -> ok;
                false -> timer:sleep(100), Wait()
            end
        end)().";
        self.ctl(&["eval", wait]);
    }

    /// Puts the memory watermark `mebibytes` above what the node uses now, and waits until the
    /// management API shows it.
    pub fn limit_memory_headroom(&self, mebibytes: u64) {
        let limit = format!(
            "[garbage_collect(P) || P <- processes()], timer:sleep(1100),
            vm_memory_monitor:set_vm_memory_high_watermark({{absolute, vm_memory_monitor:get_process_memory() + {}}}).",
            mebibytes << 20
        );
        self.ctl(&["eval", &limit]);
        let name = format!("qx{}@localhost", self.port);
        eventually("the API shows the watermark", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let node = self.api("GET", &["nodes", &name], &Value::Null);
            (node["mem_limit"].as_u64()? < node["mem_used"].as_u64()? + (mebibytes << 21))
                .then_some(())
        });
    }

    /// How many memory alarms the node has logged.
    pub fn count_memory_alarms(&self) -> usize {
        self.ctl(&["eval", "[catch logger_std_h:filesync(Id) || Id <- logger:get_handler_ids()]."]);
        let log = self.get_directory().join(format!("log/qx{}@localhost.log", self.port));
        std::fs::read_to_string(log).unwrap().matches("memory resource limit alarm set").count()
    }
}
