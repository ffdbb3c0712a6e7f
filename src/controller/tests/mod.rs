mod cluster;
mod model;
mod nodes;
mod one_node;
mod replicas;
