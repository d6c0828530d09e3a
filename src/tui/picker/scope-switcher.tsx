import { type ReactNode, useState } from 'react';
import { createSpan } from '../../reporters/line.ts';
import { bindKey } from '../components/keymap.tsx';
import { Cell } from '../components/list.tsx';
import { FilterField } from '../components/prompt.tsx';
import { Screen } from '../components/screen.tsx';
import { Title } from '../components/text.tsx';
import { useOnMount, useTask } from '../hooks/use-task.ts';
import { useCombobox } from './use-combobox.tsx';

interface ScopeSwitcherProps {
  setting: 'region' | 'profile';
  currentName: string | undefined;
  listNames(): Promise<string[]>;
  onSubmit(name: string): void;
  onBack(): void;
}

const listFields = ({ name }: { name: string }): string[] => [name];

/** Selects a region or a profile. A name that is not listed can be typed. */
export function ScopeSwitcher({ setting, currentName, listNames, onSubmit, onBack }: ScopeSwitcherProps): ReactNode {
  const [rows, setRows] = useState<{ name: string }[]>([]);
  const runTask = useTask();
  useOnMount(() => runTask(async () => setRows((await listNames()).map((name) => ({ name })))));
  const { textInput, list, selected } = useCombobox({
    title: setting === 'region' ? 'Regions' : 'Profiles',
    verb: 'Use',
    rows,
    listFields,
    renderRow: ({ name }) => (
      <Cell>{[createSpan(name), createSpan(name === currentName ? '  (current)' : '', 'dim')]}</Cell>
    ),
  });
  const submitSelection = (): void => {
    if (selected !== undefined) onSubmit(typeof selected === 'string' ? selected : selected.name);
  };
  return (
    <Screen
      header={
        <>
          <Title title={`Switch ${setting}`} />
          <FilterField value={textInput.value} placeholder={`${setting} name`} />
        </>
      }
      list={list}
      textInput={textInput}
      bindings={[bindKey('enter', 'switch', `List this ${setting}'s instances`, submitSelection)]}
      onBack={onBack}
    />
  );
}
