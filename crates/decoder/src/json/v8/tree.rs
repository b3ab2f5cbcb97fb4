//! The nodes of a profile's call tree.

use foldhash::HashMap;
use stackmill_model::text::base_name;

use crate::depth::MAX_FRAMES;
use crate::json::parser::{Fault, Parsed, Parser, TOO_NESTED};
use crate::json::stack_table::{EMPTY, Link, MISSING, StackTable};

#[derive(Clone, Copy, Debug, Default)]
enum Parent {
    #[default]
    Unstated,
    Id(u32),
    Index(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Function,
    Root,
    Idle,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    id: Option<u32>,
    parent: Parent,
    /// `None` if the profile ends before the node has a name.
    frame: Option<u32>,
    pub role: Role,
    /// `hitCount` or `selfSize`.
    pub weight: u64,
}

/// A node whose object has not ended.
#[derive(Default)]
struct OpenNode {
    index: usize,
    is_among_children: bool,
    has_name: bool,
    name: Vec<u8>,
    url: Vec<u8>,
    /// Counted from 1.
    line: u32,
}

#[derive(Default)]
pub struct NodeTree {
    pub nodes: Vec<Node>,
    /// The id of a node, and the index of the one that lists it as a child.
    children: Vec<(u32, u32)>,
    pub has_sizes: bool,
    /// The nodes that have begun, outermost first. Those past `depth` only lend their buffers.
    open: Vec<OpenNode>,
    depth: usize,
    key: Vec<u8>,
}

impl NodeTree {
    /// Reads a node with all that are nested in it.
    pub fn read_node(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        let outcome = self.read_nested(parser, table);
        // After a cut, the callers of the last node are all still open.
        while self.depth > 0 {
            self.close(table, false);
        }
        outcome
    }

    fn read_nested(&mut self, parser: &mut Parser, table: &mut StackTable) -> Parsed {
        if parser.enter(b'{')? {
            self.open(Parent::Unstated, table)?;
        }
        while let Some(open) = self.open[..self.depth].last_mut() {
            let index = open.index;
            if !open.is_among_children {
                if parser.next_key(&mut self.key)? {
                    self.read_member(parser)?;
                } else {
                    self.close(table, true);
                }
            } else if !parser.has_element()? {
                open.is_among_children = false;
            } else if parser.peek()? == b'{' {
                parser.enter(b'{')?;
                self.open(Parent::Index(index as u32), table)?;
            } else if let Some(id) = parser.integer()? {
                table.budget.push(&mut self.children, (id, index as u32));
            }
        }
        Ok(())
    }

    fn open(&mut self, parent: Parent, table: &StackTable) -> Parsed {
        if self.depth == MAX_FRAMES {
            return Err(Fault::Limit(TOO_NESTED));
        }
        if self.depth == self.open.len() {
            table.budget.push(&mut self.open, OpenNode::default());
        }
        let open = &mut self.open[self.depth];
        open.index = self.nodes.len();
        open.is_among_children = false;
        open.has_name = false;
        open.line = 0;
        open.name.clear();
        open.url.clear();
        self.depth += 1;
        // Linking it takes as much again.
        table.budget.hold(size_of::<Node>());
        table.budget.push(&mut self.nodes, Node { parent, ..Node::default() });
        Ok(())
    }

    fn read_member(&mut self, parser: &mut Parser) -> Parsed {
        let open = &mut self.open[self.depth - 1];
        let node = &mut self.nodes[open.index];
        let held = open.name.capacity() + open.url.capacity();
        match &self.key[..] {
            b"id" => node.id = parser.integer()?,
            b"parent" => node.parent = parser.integer()?.map_or(node.parent, Parent::Id),
            b"hitCount" => node.weight = parser.integer()?.unwrap_or(0),
            b"selfSize" => {
                node.weight = parser.integer()?.unwrap_or(0);
                self.has_sizes = true;
            }
            b"children" => open.is_among_children = parser.enter(b'[')?,
            b"callFrame" => parser.object(|parser, key| open.read_frame_member(parser, key))?,
            key => open.read_frame_member(parser, key)?,
        }
        parser.budget.hold(open.name.capacity() + open.url.capacity() - held);
        Ok(())
    }

    fn close(&mut self, table: &mut StackTable, is_whole: bool) {
        self.depth -= 1;
        let OpenNode { index, has_name, name, url, line, .. } = &mut self.open[self.depth];
        if !is_whole && !*has_name {
            return;
        }
        let node = &mut self.nodes[*index];
        match &name[..] {
            b"(root)" => node.role = Role::Root,
            b"(idle)" => node.role = Role::Idle,
            b"" | b"(anonymous)" | b"(anonymous function)" => name_anonymous(name, url, *line),
            _ => {}
        }
        node.frame = Some(table.frame(name, url.strip_prefix(b"file://").unwrap_or(url), *line));
    }

    /// Adds the nodes of a later chunk of the same profile.
    pub fn append(&mut self, later: Self) {
        let first = self.nodes.len() as u32;
        for mut node in later.nodes {
            if let Parent::Index(index) = &mut node.parent {
                *index += first;
            }
            self.nodes.push(node);
        }
        self.children.extend(later.children.into_iter().map(|(id, index)| (id, index + first)));
    }

    /// The index of each id.
    pub fn indexes(&self) -> HashMap<u32, u32> {
        self.nodes.iter().zip(0..).filter_map(|(node, index)| Some((node.id?, index))).collect()
    }

    /// The stack of each node. One of `limit` frames or more has lost its outer ones.
    pub fn stacks(&self, table: &mut StackTable, indexes: &HashMap<u32, u32>, limit: u32) -> Vec<u32> {
        let link_of = |node: &Node| match node.parent {
            Parent::Unstated => Link::Root,
            Parent::Id(id) => indexes.get(&id).map_or(Link::Root, |&index| Link::Under(index)),
            Parent::Index(index) => Link::Under(index),
        };
        let mut links = Vec::from_iter(self.nodes.iter().map(link_of));
        for (id, parent) in &self.children {
            if let Some(&child) = indexes.get(id) {
                links[child as usize] = Link::Under(*parent);
            }
        }
        let [complete, truncated] = table.stack_ends();
        table.link(&links, |table, index, parent| {
            let node = &self.nodes[index];
            if node.role == Role::Root && parent == EMPTY {
                return EMPTY;
            }
            let caller = table.nodes[parent as usize];
            // A timeline whose buffer has overflowed lacks its early nodes.
            let lacks_caller = matches!(node.parent, Parent::Id(_)) && links[index] == Link::Root;
            let is_truncated = lacks_caller || caller.labels == truncated || caller.depth + 1 >= limit;
            table.add_stack(
                parent,
                node.frame.unwrap_or(MISSING),
                if is_truncated { truncated } else { complete },
            )
        })
    }
}

impl OpenNode {
    fn read_frame_member(&mut self, parser: &mut Parser, key: &[u8]) -> Parsed {
        match key {
            b"functionName" => {
                parser.text_into(&mut self.name)?;
                self.has_name = true;
            }
            b"url" => parser.text_into(&mut self.url)?,
            b"lineNumber" => self.line = parser.integer()?.map_or(0, |line: u32| line.saturating_add(1)),
            _ => parser.skip()?,
        }
        Ok(())
    }
}

/// Tells anonymous functions apart by their script and line, as in `(anonymous app.js:12)`.
fn name_anonymous(name: &mut Vec<u8>, url: &[u8], line: u32) {
    // A query differs from one page load to the next.
    let script = base_name(url.split(|&byte| byte == b'?').next().unwrap_or(url));
    name.clear();
    name.extend_from_slice(b"(anonymous");
    if !script.is_empty() {
        name.push(b' ');
        name.extend_from_slice(script);
        if line > 0 {
            name.extend_from_slice(format!(":{line}").as_bytes());
        }
    }
    name.push(b')');
}
