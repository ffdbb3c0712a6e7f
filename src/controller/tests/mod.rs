mod balance;
mod cluster;
mod model;
mod nodes;
mod one_node;
mod operator;
mod policies;
mod replicas;
